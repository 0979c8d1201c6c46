//! Certificates for the servers and clients of tests.

use std::path::Path;
use std::process::Command;

/// Makes `NAME.crt` and `NAME.key` in `dir`: an authority, or a certificate for 127.0.0.1 that `issuer` signs.
pub fn certify(dir: &Path, name: &str, issuer: Option<&str>) {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    );
    if let Some(issuer) = issuer {
        arguments += &format!(" -CA {issuer}.crt -CAkey {issuer}.key");
        arguments += " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    }
    super::database::output(Command::new("openssl").args(arguments.split(' ')).current_dir(dir));
}
