"""Find the commit that broke something. `graph`, `belief`, `contrast` and `search` touch no clock, disk or network."""
