# Settings for the pump logs. Every flag is a key, flags win, and each command takes the keys it knows.
#   immuno train sample_data/sensors_normal.csv -o pump.npz --config sample_data/sensors.yaml
#   immuno detect pump.npz sample_data/sensors_faults.csv --config sample_data/sensors.yaml
algorithm: clustered
time-column: time
columns: [flow, pressure, current, temperature, vibration]
window: 10
false-alarm-rate: 0.005

# For detect.
only-anomalies: true
