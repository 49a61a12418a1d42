"""Tables and annotation files as people save them. Each format's reader stands beside its writer."""
