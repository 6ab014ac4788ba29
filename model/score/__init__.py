"""SCoRe: sequential collaborative recommendation (Qin et al., 2020)."""
