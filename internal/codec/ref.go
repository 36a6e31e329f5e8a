package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

type identified interface{ ID() ident.GrainID }

var errNoSite = errors.New("a grain reference cannot be delivered here, where it could make no calls")

func isRef(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[ident.Ref]() &&
		t.Implements(reflect.TypeFor[identified]())
}

func (n *node) fillRef() error {
	key, ok := n.typ.MethodByName("Key")
	if ok = ok && key.Type.NumOut() == 1; ok {
		n.keyKind, ok = ident.KindOf(key.Type.Out(0))
	}
	if !ok {
		return fmt.Errorf("the reference type %v has no Key method that returns a key; run go generate", n.typ)
	}
	n.grainType = reflect.Zero(n.typ).Interface().(identified).ID().Type
	return nil
}

// checkSentKey refuses a key that its receiver would. A reference's key was
// formatted by the runtime, so only its length can be wrong.
func (n *node) checkSentKey(key string) error {
	if len(key) <= ident.MaxKeyBytes {
		return nil
	}
	return n.keyKind.Check(key)
}

func (n *node) appendRef(b []byte, ref *ident.Ref) ([]byte, error) {
	if ref.Site == nil {
		return msgp.AppendNil(b), nil
	}
	if err := n.checkSentKey(ref.Key); err != nil {
		return nil, err
	}
	b = msgp.AppendString(msgp.AppendArrayHeader(b, 2), n.grainType)
	return msgp.AppendString(b, ref.Key), nil
}

func (n *node) readRef(b []byte, ref *ident.Ref, site ident.Site) ([]byte, error) {
	var grainType, key []byte
	count, rest, err := msgp.ReadArrayHeaderBytes(b)
	if err == nil {
		grainType, rest, err = msgp.ReadStringZC(rest)
	}
	if err == nil {
		key, rest, err = msgp.ReadStringZC(rest)
	}
	switch {
	case err != nil || count != 2:
		return nil, misread(n, b)
	case string(grainType) != n.grainType:
		return nil, fmt.Errorf("found a reference to grain type %s, where %v refers to %s",
			ident.Printable(string(grainType)), n.typ, n.grainType)
	case site == nil:
		return nil, errNoSite
	}
	ref.Site, ref.Key = site, string(key)
	return rest, n.keyKind.Check(ref.Key)
}

func (n *node) rebind(ref *ident.Ref, site ident.Site) error {
	switch {
	case ref.Site == nil:
		ref.Key = ""
		return nil
	case site == nil:
		return errNoSite
	}
	ref.Site = site
	return n.checkSentKey(ref.Key)
}
