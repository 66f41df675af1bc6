site_name: symbandit
site_dir: out/site
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - admonition
  - pymdownx.superfences
  - pymdownx.highlight
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
nav:
  - index.md
  - Guides: [guides/price-test.md, guides/dose-trial.md, guides/paper.md]
  - Models: [models.md, rewards.md, structures.md, robust.md]
  - Policies: [which-policy.md, policies.md]
  - Experiments: [live.md, time.md, serving.md, doses.md]
  - Analysis: [bayes.md, analysis.md]
  - Reference: [commands.md, formats.md, api.md, measurements.md, architecture.md]
