"""Heat maps of where a model looks, and lesion masks by graph cut."""
