package jsoncall

import (
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
)

// A request asks a silo to encode JSON parameters, or to give encoded results as JSON.
type request struct {
	Method, Key string
	Results     bool
	Data        []byte
}

// An answer holds the translation, or why there is none.
type answer struct {
	Data    []byte
	Traits  router.Traits
	Mistake *InputError
	Failure string
}

// Translate serves [Call] on a silo that hosts t.
func (t *Type) Translate(body []byte, site ident.Site) ([]byte, error) {
	r, err := codec.Unmarshal[request](body)
	if err != nil {
		return nil, err
	}
	methods := t.Methods()
	i := slices.IndexFunc(methods, func(m *Method) bool { return m.Name == r.Method })
	if i < 0 {
		return nil, fmt.Errorf("%s has no method %s", t.Name, ident.Printable(r.Method))
	}
	a := answer{Traits: methods[i].Traits}
	if a.Data, err = methods[i].translate(r, site); err != nil {
		a.Mistake, _ = errors.AsType[*InputError](err)
		a.Failure = err.Error()
	}
	encoded, err := codec.Marshal(a)
	if err != nil { // too large, which another silo would find too
		return codec.Marshal(answer{Failure: err.Error()})
	}
	return encoded, nil
}

func (m *Method) translate(r request, site ident.Site) ([]byte, error) {
	if err := m.Plan(); err != nil {
		return nil, err
	}
	if r.Results {
		results, err := m.typed.decodeResults(r.Data, site)
		if err != nil {
			return nil, err
		}
		return m.Results.Append(nil, results)
	}
	args, err := m.read(r.Key, r.Data, site)
	if err != nil {
		return nil, err
	}
	return m.typed.encodeArgs(args)
}
