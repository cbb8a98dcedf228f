"""Files, frames and mappings to the named, labelled arrays that a spec asks for."""
