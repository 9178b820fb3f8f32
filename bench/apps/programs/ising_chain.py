"""A transverse-field Ising chain in QuTiP, closed and open. Usage: ising_chain.py SPIN_COUNT."""

import sys
import warnings

import numpy as np
import qutip

warnings.simplefilter("ignore")


def embed_operator(operator: qutip.Qobj, index: int, spin_count: int) -> qutip.Qobj:
    return qutip.expand_operator(operator, [2] * spin_count, index)


def build_hamiltonian(spin_count: int) -> qutip.Qobj:
    x, y, z = (
        [embed_operator(operator, i, spin_count) for i in range(spin_count)]
        for operator in (qutip.sigmax(), qutip.sigmay(), qutip.sigmaz())
    )
    coupling = sum(z[i] * z[i + 1] for i in range(spin_count - 1))
    return coupling + sum(0.9 * x[i] + 0.1 * (i + 1) * y[i] for i in range(spin_count))


closed_spin_count = int(sys.argv[1])
hamiltonian = build_hamiltonian(closed_spin_count).to("dense")
print("result eigenstates", hamiltonian.eigenstates()[0][0])
print("result expm", abs((-0.1j * hamiltonian).expm().tr()))

# A Liouvillian has the square of its Hamiltonian's dimension.
open_spin_count = closed_spin_count // 2
hamiltonian = build_hamiltonian(open_spin_count)
collapse_operators = [
    0.3 * embed_operator(qutip.sigmam(), i, open_spin_count) for i in range(open_spin_count)
]
steady_state = qutip.steadystate(
    hamiltonian.to("dense"), [c.to("dense") for c in collapse_operators], solver="solve"
)
print("result steadystate", steady_state.purity())
liouvillian = qutip.liouvillian(hamiltonian, collapse_operators).to("dense")
print("result liouvillian", np.sort(liouvillian.eigenenergies().real)[-2])
