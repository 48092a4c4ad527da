"""The station's I/O: its timers, its records and the PLC. The decisions are in `edgeguard.station`."""
