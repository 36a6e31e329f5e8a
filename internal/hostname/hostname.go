// Package hostname puts host names in the form in which the dashboard and the
// gateway compare them.
package hostname

import (
	"net/netip"
	"net/url"
	"strings"
)

// Of returns the host of host or host:port, in lower case and without brackets
// or a final dot.
func Of(hostPort string) string {
	host := hostPort
	if _, err := netip.ParseAddr(host); err != nil { // the end of a bare IPv6 address is no port
		host = (&url.URL{Host: hostPort}).Hostname()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
