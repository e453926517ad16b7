"""All work that grows with the entities or the triples, behind the interface in `base`."""
