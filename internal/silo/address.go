package silo

import (
	"cmp"
	"net"
	"net/netip"
	"strings"
)

// advertised returns the address that peers are to dial, given the one that the
// silo is bound to and the Advertise setting, which may lack a port.
func advertised(bound, advertise string) string {
	host, port, _ := net.SplitHostPort(bound)
	if advertise != "" {
		givenHost, givenPort := SplitAdvertise(advertise)
		return net.JoinHostPort(givenHost, cmp.Or(strings.TrimLeft(givenPort, "0"), port))
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ownAddress().String()
	}
	return net.JoinHostPort(host, port)
}

// SplitAdvertise splits "host" or "host:port".
func SplitAdvertise(advertise string) (host, port string) {
	host, port, err := net.SplitHostPort(advertise)
	if err != nil {
		return strings.Trim(advertise, "[]"), ""
	}
	return host, port
}

// ownAddress picks the address by which other machines are likeliest to reach
// this one: the first IPv4 one of a running interface, else the first IPv6.
func ownAddress() netip.Addr {
	var v6 netip.Addr
	interfaces, _ := net.Interfaces() // without any, loopback is all there is
	for _, in := range interfaces {
		addrs, _ := in.Addrs()
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			switch ip := prefix.Addr(); {
			case err != nil || in.Flags&net.FlagRunning == 0 || !ip.IsGlobalUnicast():
			case ip.Is4():
				return ip
			default:
				v6 = cmp.Or(v6, ip)
			}
		}
	}
	return cmp.Or(v6, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}
