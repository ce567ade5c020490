"""Objectives that call ten installed packages (requirements.txt), each from another field."""

import numpy as np


def thermo_gas():
    """Fugacity and enthalpy of propane by Peng and Robinson, in temperature, pressure and omega."""
    from thermo.eos import PR

    def objective(p):
        gas = PR(Tc=369.83, Pc=4.248e6, omega=p[2], T=p[0], P=p[1])
        return gas.fugacity_g / p[1] + gas.H_dep_g / 1e3 + gas.Cp_dep_g

    return objective, [350.0, 1.0e6, 0.152]


def pymeeus_star():
    """Refracted height of a star, in its hour angle and declination and the observer's latitude."""
    from pymeeus import Coordinates
    from pymeeus.Angle import Angle

    def objective(p):
        azimuth, height = Coordinates.equatorial2horizontal(Angle(p[0]), Angle(p[1]), Angle(p[2]))
        return float(Coordinates.refraction_true2apparent(height)) + 0.1 * azimuth.rad()

    return objective, [64.35, -6.72, 38.92]


def financial_loan():
    """Yield and present value of a loan with a fee, in its rate and that fee."""
    import numpy_financial as npf

    def objective(p):
        payment = npf.pmt(p[0] / 12, 24, -1000.0)
        flows = [-1000.0 + p[1]] + [payment] * 24
        interest = npf.ipmt(p[0] / 12, np.arange(1, 25), 24, -1000.0).sum()
        return 1e3 * npf.irr(flows) + npf.npv(0.004, flows) + interest

    return objective, [0.07, 20.0]


def geographiclib_route():
    """Length of a flight on the ellipsoid, in the position of a stop on the way."""
    from geographiclib.geodesic import Geodesic

    def objective(p):
        first = Geodesic.WGS84.Inverse(51.47, -0.45, p[0], p[1])
        second = Geodesic.WGS84.Inverse(p[0], p[1], 1.36, 103.99)
        return (first["s12"] + second["s12"]) / 1e3

    return objective, [25.25, 55.36]


def control_loop():
    """Distance of a closed loop's frequency response from a wanted one, in a controller's gains."""
    import control

    plant, s = control.tf([1.0], [1.0, 2.0, 1.0]), 1j * np.logspace(-1, 1, 12)

    def objective(p):
        loop = control.feedback(control.tf([p[0], p[1]], [1.0, 0.0]) * plant, 1)
        return np.sum(np.abs(loop(s) - 1 / (1 + 0.7 * s)) ** 2)

    return objective, [2.0, 0.8]


def sfs_field():
    """Error of the sound field that a ring of loudspeakers makes, in a virtual source's place."""
    import sfs

    grid = sfs.util.xyz_grid([-0.5, 0.5], [-0.5, 0.5], 0, spacing=0.25)
    ring, omega = sfs.array.circular(8, 1.5), 2 * np.pi * 200
    wanted = sfs.fd.source.point(omega, [-2.0, 1.2, 0.0], grid)

    def objective(p):
        drive, active, source = sfs.fd.wfs.point_25d(omega, ring.x, ring.n, [p[0], p[1], 0.0])
        field = sfs.fd.synthesize(drive, active, ring, source, grid=grid)
        return np.sum(np.abs(field - wanted) ** 2)

    return objective, [-2.2, 0.6]


def colour_match():
    """Perceived difference between an sRGB colour and a target, in its three channels."""
    import colour

    def objective(p):
        lab = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(p))
        return colour.delta_E(lab, np.array([55.0, 30.0, -20.0]), method="CIE 2000")

    return objective, [0.6, 0.35, 0.7]


def anaflow_well():
    """Squared error of a pumping test's drawdown, in the storage and the transmissivity."""
    import anaflow

    times, radii = np.geomspace(60, 7200, 8), np.array([2.0, 10.0])
    seen = anaflow.theis(times, radii, 1.3e-3, 0.8e-3, rate=-1e-3)

    def objective(p):
        return np.sum((anaflow.theis(times, radii, p[0], p[1], rate=-1e-3) - seen) ** 2)

    return objective, [1e-3, 1e-3]


def spatialmath_arm():
    """Distance of a robot's hand from a pose, in its three joint angles."""
    from spatialmath import SE3

    goal = SE3(0.5, 0.2, 0.6) * SE3.Ry(0.4)

    def objective(p):
        hand = SE3.Rz(p[0]) * SE3.Tz(0.3) * SE3.Ry(p[1]) * SE3.Tx(0.4) * SE3.Ry(p[2]) * SE3.Tx(0.3)
        gap = goal.inv() * hand
        return np.sum(gap.t**2) + np.sum(gap.rpy() ** 2)

    return objective, [0.3, -0.5, 0.8]


def statsmodels_counts():
    """Log likelihood of a negative binomial regression, in its coefficients and dispersion."""
    import statsmodels.api as sm

    generator = np.random.default_rng(0)
    design = sm.add_constant(generator.normal(size=(60, 2)))
    counts = generator.poisson(np.exp(design @ [1.0, 0.4, -0.3]))
    model = sm.NegativeBinomial(counts, design)
    gamma = sm.GLM(counts + 0.5, design, family=sm.families.Gamma(sm.families.links.Log()))

    def objective(p):
        return model.loglike(p) + gamma.loglike(p[:3])

    return objective, [0.9, 0.3, -0.2, 0.5]


CASES = [
    thermo_gas,
    pymeeus_star,
    financial_loan,
    geographiclib_route,
    control_loop,
    sfs_field,
    colour_match,
    anaflow_well,
    spatialmath_arm,
    statsmodels_counts,
]
SWEEPS = {
    "chemicals": """acentric combustion dippr heat_capacity iapws interface permittivity
        phase_change rachford_rice solubility thermal_conductivity utils vapor_pressure virial
        viscosity volume""".split(),
    "ht": """air_cooler boiling_flow boiling_nucleic condensation conduction conv_external
        conv_free_enclosed conv_free_immersed conv_internal conv_tube_bank core hx
        radiation""".split(),
    "colour": "adaptation appearance colorimetry difference models temperature".split(),
}
