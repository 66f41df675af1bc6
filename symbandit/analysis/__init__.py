"""The exact analysis: the atlas of Θ, its regions, competitive arms and bounds."""
