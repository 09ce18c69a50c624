use std::{fs, path::Path, sync::Arc};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::{Error, crypto_provider, settings::Tls};

pub fn acceptor(Tls { certificate_file, key_file }: &Tls) -> Result<TlsAcceptor, Error> {
    let read = |path: &Path| {
        let refusal = |error| {
            Error::new(
                format!("cannot read {}: {error}", path.display()),
                "check the path and its permissions",
            )
        };
        fs::read(path).map_err(refusal)
    };
    let lacks = |path: &Path, what: &str| {
        Error::new(format!("{} holds no {what}", path.display()), "give it in PEM, without a passphrase")
    };
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(certificate_file)?).collect();
    let chain =
        chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| lacks(certificate_file, "certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| lacks(key_file, "private key"))?;
    let config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            let cause =
                format!("cannot use {} with {}: {error}", certificate_file.display(), key_file.display());
            Error::new(cause, "give the server's own certificate first, and the key that belongs to it")
        })?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
