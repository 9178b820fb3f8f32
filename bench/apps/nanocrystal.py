"""The geometry that DFTB+ and xtb compute: a silicon nanocrystal terminated with hydrogen."""

import itertools
import math

# In units of a quarter of the lattice constant.
Site = tuple[int, ...]

LATTICE_CONSTANT = 5.431
SILICON_HYDROGEN_DISTANCE = 1.49
BONDS = ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))


def is_diamond_site(site: Site) -> bool:
    return ({c % 2 for c in site}, sum(site) % 4) in (({0}, 0), ({1}, 3))


def list_neighbors(site: Site) -> list[Site]:
    sign = -1 if site[0] % 2 else 1
    return [tuple(c + sign * d for c, d in zip(site, bond, strict=True)) for bond in BONDS]


def select_sites(min_count: int) -> set[Site]:
    radius = 4 * (int((min_count / 8) ** (1 / 3)) + 2)
    lattice = filter(is_diamond_site, itertools.product(range(-radius, radius + 1), repeat=3))
    sites = set(sorted(lattice, key=lambda site: (sum(c * c for c in site), site))[:min_count])
    # Two hydrogen atoms would overlap in a vacancy that has two occupied neighbors.
    while shared_vacancies := {
        vacancy
        for site in sites
        for vacancy in list_neighbors(site)
        if vacancy not in sites and len(sites.intersection(list_neighbors(vacancy))) > 1
    }:
        sites |= shared_vacancies
    return sites


def format_nanocrystal(min_silicon_count: int) -> str:
    """Returns the text of an XYZ file, in angstroms."""
    sites = select_sites(min_silicon_count)
    scale = LATTICE_CONSTANT / 4
    bond_scale = SILICON_HYDROGEN_DISTANCE / math.sqrt(3)
    atoms = [("Si", [scale * c for c in site]) for site in sorted(sites)]
    atoms += [
        ("H", [scale * a + (b - a) * bond_scale for a, b in zip(site, neighbor, strict=True)])
        for site in sorted(sites)
        for neighbor in list_neighbors(site)
        if neighbor not in sites
    ]
    lines = [f"{element} {x:.6f} {y:.6f} {z:.6f}\n" for element, (x, y, z) in atoms]
    return f"{len(atoms)}\nsilicon nanocrystal\n" + "".join(lines)
