"""From a config and a data set to a run folder."""
