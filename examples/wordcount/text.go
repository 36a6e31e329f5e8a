package main

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
)

// chunkSize is the most text in one call to a Counter.
const chunkSize = 64 << 10

func notLetter(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }

// A sink takes the pieces of a text.
type sink interface {
	// chunk takes text that ends between words, and is valid only during the call.
	chunk(text []byte)
	// longWord takes the stand-in for a word that fills a whole chunk.
	longWord(standIn string)
}

// split cuts a text between words, holding one chunk of it at a time. The buffer
// of r must have room for a chunk.
func split(r *bufio.Reader, to sink) error {
	for {
		window, err := r.Peek(chunkSize)
		if errors.Is(err, io.EOF) {
			to.chunk(window)
			return nil
		} else if err != nil {
			return err
		}
		// The letters at the end may be only the start of a word.
		whole := bytes.TrimRightFunc(window, func(r rune) bool { return !notLetter(r) })
		if len(whole) > 0 {
			to.chunk(whole)
			_, _ = r.Discard(len(whole)) // it is buffered, so this cannot fail
			continue
		}
		start := bytes.ToLower(window)
		digest, err := digestWord(r)
		if err != nil {
			return err
		}
		to.longWord(fmt.Sprintf("%s...%x", start, digest))
	}
}

// digestWord reads a word of any length, and returns the SHA-256 of its lower case.
func digestWord(r *bufio.Reader) ([]byte, error) {
	hash := sha256.New()
	for {
		letters, err := r.Peek(chunkSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if end := bytes.IndexFunc(letters, notLetter); end >= 0 {
			letters = letters[:end]
		}
		hash.Write(bytes.ToLower(letters))
		_, _ = r.Discard(len(letters)) // it is buffered, so this cannot fail
		if len(letters) < chunkSize {
			return hash.Sum(nil), nil
		}
	}
}
