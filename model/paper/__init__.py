"""KNI as its paper describes it (Qu et al., 2019)."""
