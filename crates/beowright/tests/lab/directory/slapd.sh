#!/bin/bash
# Starts a real slapd as the unit `test-slapd`, with a CA of its own, on the address $1.
# Only a bound client may read, and only over TLS. ou=flat has RFC 2307 groups, and ou=nested has RFC 2307bis groups.
set -eu
address=$1
if [ ! -x /usr/sbin/slapd ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends slapd openssl >/dev/null
fi
systemctl stop slapd && systemctl disable slapd
mkdir -p /srv/ldap/data
cd /srv/ldap
key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
for name in ca other-ca; do
    openssl req -x509 "${key[@]}" -subj "/CN=$name" -keyout $name.key -out $name.pem
done
openssl req -x509 "${key[@]}" -subj /CN=ldap -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
    -addext "subjectAltName=IP:$address" -addext basicConstraints=CA:FALSE

# RFC 2307bis makes posixGroup an auxiliary class.
sed "/NAME 'posixGroup'/,/)/s/STRUCTURAL/AUXILIARY/" /etc/ldap/schema/nis.schema >nis.schema
cat >slapd.conf <<END
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /srv/ldap/nis.schema
attributetype ( 1.3.6.1.4.1.24552.500.1.1.1.13 NAME 'sshPublicKey' EQUALITY octetStringMatch
    SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
objectclass ( 1.3.6.1.4.1.24552.500.1.1.2.0 NAME 'ldapPublicKey' SUP top AUXILIARY MAY sshPublicKey )
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile /srv/ldap/server.pem
TLSCertificateKeyFile /srv/ldap/server.key
security tls=1
database mdb
suffix dc=lab
directory /srv/ldap/data
rootdn cn=reader,dc=lab
rootpw "open #sesame; = now"
access to * by users read by anonymous auth
END

person() {
    printf 'dn: %s,ou=%s,dc=lab\nobjectClass: account\nobjectClass: posixAccount\nobjectClass: ldapPublicKey\n' "$2" "$1"
    printf 'uid: %s\ncn: %s\nuidNumber: %s\ngidNumber: %s\nhomeDirectory: /home/%s\n' "$3" "$3 Q" "$4" "${5:-5000}" "$3"
    printf 'userPassword: %s-word\nsshPublicKey: %s\n\n' "$3" "$(cat id.pub)"
}
group() {
    printf 'dn: cn=%s,ou=%s,dc=lab\nobjectClass: %s\nobjectClass: posixGroup\ncn: %s\ngidNumber: %s\n' "$2" "$1" "$3" "$2" "$4"
    shift 4
    printf '%s\n' "$@" ""
}
ssh-keygen -q -t ed25519 -N '' -f id
{
    printf 'dn: dc=lab\nobjectClass: domain\ndc: lab\n\n'
    for unit in flat nested; do
        printf 'dn: ou=%s,dc=lab\nobjectClass: organizationalUnit\nou: %s\n\n' $unit $unit
        person $unit uid=carol carol 10001
        person $unit 'cn=dave Q' dave 10002
        person $unit uid=erin erin 10003
        person $unit uid=frank frank 10004 5001
        person $unit uid=grace grace 10005
        person $unit uid=early early 2001
    done
    person flat uid=twin twin 1000 5001
    group flat vision device 5001 'memberUid: carol' 'memberUid: dave'
    group nested vision groupOfNames 5001 'member: UID=carol, ou=nested,dc=lab' 'member: cn=students,ou=nested,dc=lab'
    group nested students groupOfNames 5002 'member: cn=dave Q,ou=nested,dc=lab'
} >all.ldif
slapadd -f slapd.conf -l all.ldif
cat >/etc/systemd/system/test-slapd.service <<END
[Service]
Type=forking
ExecStart=/usr/sbin/slapd -f /srv/ldap/slapd.conf -h "ldap://$address ldaps://$address"
END
systemctl start test-slapd
