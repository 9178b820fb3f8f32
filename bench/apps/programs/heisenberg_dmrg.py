"""One sweep of two-site DMRG in TeNPy, on a Heisenberg chain without symmetry blocks.

Usage: heisenberg_dmrg.py BOND_DIMENSION SITE_COUNT.
"""

import logging
import sys
import warnings

import numpy as np
from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
from tenpy.models.spins import SpinChain
from tenpy.networks.mps import MPS

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
bond_dimension, site_count = map(int, sys.argv[1:])

couplings = {"Jx": 1.0, "Jy": 1.0, "Jz": 1.0, "hx": 0.1}
model = SpinChain({"L": site_count, "S": 0.5, "bc_MPS": "finite", "conserve": None} | couplings)
generator = np.random.default_rng(1)
bonds = [min(bond_dimension, 2**i, 2 ** (site_count - i)) for i in range(site_count + 1)]
tensors = [
    generator.standard_normal((2, bonds[i], bonds[i + 1])) / np.sqrt(2 * bonds[i + 1])
    for i in range(site_count)
]
state = MPS.from_Bflat(model.lat.mps_sites(), tensors, form=None, unit_cell_width=site_count)
options = {
    "mixer": None,
    "combine": True,
    "diag_method": "lanczos",
    "lanczos_params": {"N_min": 6, "N_max": 6},
    "trunc_params": {"chi_max": bond_dimension, "svd_min": 1e-30, "trunc_cut": None},
    "max_trunc_err": 1.0,
}
engine = TwoSiteDMRGEngine(state, model, options)
engine.sweep()
print("result energy", engine.update_stats["E_total"][-1])
