"""KGAT: knowledge graph attention (Wang et al., 2019)."""
