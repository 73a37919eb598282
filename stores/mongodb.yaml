# Use it as `store: PATH/mongodb.yaml`, or with `perovflow copy DIR --to PATH/mongodb.yaml`.
type: mongodb
host: localhost
port: 27017
database: perovflow
# Leave out the rest for a server without authentication.
username: researcher
password_file: ~/.perovflow-password  # chmod 600; or `password_env: NAME_OF_A_VARIABLE`
