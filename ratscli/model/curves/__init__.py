"""Population curves: lines, splines and sigmoids."""
