"""Hub models, tuned by one call, and scored again by the libraries that people deploy them with."""
