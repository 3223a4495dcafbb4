"""A result in the formats of GIS and CAD programs."""
