"""From an environment and its rules to frozen Settings, with every check of what the user typed."""
