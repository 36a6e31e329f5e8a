package transport

import (
	"net"
	"time"
)

// Between processes of one machine, putting a core to sleep and waking it takes longer
// than the peer needs to answer. So a reader that expects a frame may first poll for it.
// Each poll in vain doubles the number of reads before the next, so a slow or busy
// peer costs a thousandth of pollTime for each read.
const (
	pollTime     = 60 * time.Microsecond
	longestPause = 1024
)

type poller struct {
	// try reads what has arrived. It is nil where polling is of no use.
	try func([]byte) int
	// expecting is good for one read.
	expecting   bool
	pause, left int
}

func newPoller(socket net.Conn) poller {
	here, _ := socket.LocalAddr().(*net.TCPAddr)
	there, _ := socket.RemoteAddr().(*net.TCPAddr)
	if here == nil || there == nil || !here.IP.Equal(there.IP) {
		return poller{}
	}
	return poller{try: tryReader(socket)}
}

// read returns 0 if the caller must wait for its bytes after all.
func (p *poller) read(into []byte) int {
	if !p.expecting || p.try == nil {
		return 0
	}
	if p.expecting = false; p.left > 0 {
		p.left--
		return 0
	}
	for began := time.Now(); time.Since(began) < pollTime; {
		if n := p.try(into); n > 0 {
			p.pause = 0
			return n
		}
	}
	p.pause = min(2*p.pause+1, longestPause)
	p.left = p.pause
	return 0
}
