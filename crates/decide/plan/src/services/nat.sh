#!/bin/sh
# Usage: nat up|down INTERFACE SUBNET UPLINK
set -e
action=$1 inner=$2 subnet=$3 uplink=$4

# A node that routes nothing else must not let its uplink's neighbours in.
is_router=$(cat /proc/sys/net/ipv4/ip_forward)

forward() {
    for interface in "$inner" "$uplink"; do
        switch=/proc/sys/net/ipv4/conf/$interface/forwarding
        [ ! -e "$switch" ] || echo "$1" >"$switch"
    done
}

# Docker and ufw drop what their own rules in this chain do not accept, and no other table can overrule that.
# Ours come last, so theirs decide first.
with_iptables() {
    for place in filter:FORWARD nat:POSTROUTING; do
        table=${place%:*} chain=${place#*:}
        iptables -w -t "$table" -D "$chain" -j BEOWRIGHT 2>/dev/null || true
        iptables -w -t "$table" -F BEOWRIGHT 2>/dev/null || iptables -w -t "$table" -N BEOWRIGHT
        if [ "$action" = up ]; then
            iptables -w -t "$table" -A "$chain" -j BEOWRIGHT
        else
            iptables -w -t "$table" -X BEOWRIGHT
        fi
    done
    [ "$action" = up ] || return 0
    iptables -w -t nat -A BEOWRIGHT -s "$subnet" -o "$uplink" -j MASQUERADE
    iptables -w -A BEOWRIGHT -i "$inner" -s "$subnet" -o "$uplink" -j ACCEPT
    iptables -w -A BEOWRIGHT -i "$uplink" -o "$inner" -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
    [ "$is_router" = 1 ] || iptables -w -A BEOWRIGHT -i "$uplink" -m conntrack ! --ctstate ESTABLISHED,RELATED,DNAT -j DROP
}

with_nft() {
    [ "$action" = up ] || return 0
    guard=
    [ "$is_router" = 1 ] || guard="ct state established,related accept; ct status dnat accept; iifname \"$uplink\" drop"
    nft -f - <<END
table ip beowright {
    chain out {
        type nat hook postrouting priority 100
        ip saddr $subnet oifname "$uplink" masquerade
    }
    chain through {
        type filter hook forward priority 0
        $guard
    }
}
END
}

[ "$action" = up ] || forward "$is_router"
nft delete table ip beowright 2>/dev/null || true
if command -v iptables >/dev/null; then with_iptables; else with_nft; fi
[ "$action" = down ] || forward 1
