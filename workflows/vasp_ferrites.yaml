# (La,Sr,Ca)(Fe,Co,Mn)O3 with the Materials Project's VASP settings, from G-type starts.
# Run it with a site file from config/.
host: LaFeO3
sites:
  A: {dopants: [Sr, Ca], fractions: [0, 0.25, 0.5]}
  B: {dopants: [Co, Mn], fractions: [0, 0.25, 0.5]}
engine:
  name: vasp
  magnetic_order: G
  incar:
    MAGMOM: {Co: intermediate}
budget: {calculations: 20, core_hours: 5000}
