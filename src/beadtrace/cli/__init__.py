"""Parse, call, print. Commands import the library inside their bodies, so help is quick."""
