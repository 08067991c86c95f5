"""The GeoCoTDrive lifecycle node."""
