"""Site compositions, charge balance, radii, tolerance factors and spaces."""
