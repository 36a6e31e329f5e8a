package transport

import "fmt"

// read is the connection's reader. The decoder may hold bytes that came with the
// handshake.
func (c *Conn) read(main *decoder) {
	if err := c.readAll(main); err != nil {
		c.broke(err)
	}
}

// readAll returns nil after the peer's last frame.
func (c *Conn) readAll(main *decoder) error {
	bulk := &decoder{limit: MaxBodyBytes + MaxMetaBytes}
	var f frame
	for first := true; !c.heard.end; {
		ok, err := main.next(&f)
		switch {
		case err != nil:
		case !ok:
			first, err = true, main.fill(c.stream)
		case f.kind == kindPiece:
			err = c.onPiece(bulk, f.Body)
		default:
			if first && f.kind != kindView {
				first = false
				c.quiet.Store(main.buffered() == 0)
			}
			err = c.onFrame(&f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) onPiece(bulk *decoder, piece []byte) error {
	bulk.add(piece)
	defer bulk.shrink()
	for {
		var f frame
		if ok, err := bulk.next(&f); !ok {
			return err
		}
		if err := c.onFrame(&f); err != nil {
			return err
		}
	}
}

func (c *Conn) onFrame(f *frame) error {
	switch f.kind {
	case kindRequest:
		c.onRequest(f)
	case kindReply, kindRefused, kindFailed:
		c.onReply(f)
	case kindCancel:
		c.onCancel(f.id)
	case kindView:
		c.node.cfg.SawView(f.id)
	case kindClosing, kindSettled, kindEnd:
		return c.onClosingStep(f.kind)
	default:
		return fmt.Errorf("%w: kind %d is out of place", errMalformed, f.kind)
	}
	return nil
}
