"""An experiment that lives in a database."""
