#!/bin/bash
# Makes this node serve a signed repository, behind a login: on port 8080, and with TLS on port 8443.
set -eu
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends gpg gpg-agent openssl python3
mkdir -p /srv/repo/debian/dists/stable/main/binary-all /srv/repo/debian/pool
cd /srv/repo
for name in right wrong; do
    gpg -q --batch --passphrase '' --quick-gen-key "$name@example.org" ed25519 sign never
    gpg --armor --export "$name@example.org" >"$name.asc"
done
openssl req -x509 -newkey ed25519 -nodes -subj /CN=aura -addext subjectAltName=DNS:aura -keyout tls.key -out tls.crt

index=dists/stable/main/binary-all/Packages
for package in site-tool:site-library site-library:libc6; do
    name=${package%:*}
    mkdir -p "$name/DEBIAN"
    printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.org>\nDepends: %s\nDescription: a\n' \
        "$name" "${package#*:}" >"$name/DEBIAN/control"
    file=debian/pool/$name.deb
    dpkg-deb --build "$name" "$file"
    cat "$name/DEBIAN/control" >>"debian/$index"
    printf 'Filename: pool/%s.deb\nSize: %s\nSHA256: %s\n\n' \
        "$name" "$(stat -c%s "$file")" "$(sha256sum <"$file" | cut -c-64)" >>"debian/$index"
done
printf 'Suite: stable\nComponents: main\nDate: %s\nSHA256:\n %s %s %s\n' "$(date -Ru)" \
    "$(sha256sum <"debian/$index" | cut -c-64)" "$(stat -c%s "debian/$index")" "${index#dists/stable/}" |
    gpg --clearsign --local-user right@example.org >debian/dists/stable/InRelease

cat >serve.py <<'END'
import base64, http.server, ssl, threading

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"reader:open/sesame").decode():
            super().do_GET()
        else:
            self.send_error(401)

plain, secure = (http.server.ThreadingHTTPServer(("", port), Handler) for port in (8080, 8443))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("tls.crt", "tls.key")
secure.socket = tls.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
plain.serve_forever()
END
systemd-run --unit repo --working-directory /srv/repo python3 serve.py
until (echo >/dev/tcp/127.0.0.1/8443) 2>/dev/null; do sleep 0.2; done
