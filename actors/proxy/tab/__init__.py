"""The script in a person's tab: how it gets there, what it reports, and how it is told to reload."""
