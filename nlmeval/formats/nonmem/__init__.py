"""From a NONMEM run to a model file. pharmpy parses the records; this package gives them their meaning."""
