"""Normal tails, quadrature and tensor plumbing. Nothing here knows of sets."""
