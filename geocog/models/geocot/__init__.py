"""GeoCoTDrive: a language model marks regions, reads their geometry, and writes a trajectory."""
