"""The SimPy processes of a scan, and the record that they write."""
