"""Everything a person sees: the command line, the reports and the explorer."""
