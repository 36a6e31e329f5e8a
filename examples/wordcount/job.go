package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
)

// callsAtOnce bounds the text that has been read and not yet counted.
const callsAtOnce = 16

// A job feeds files to the workers, and checks that all their words arrive.
type job struct {
	counter CounterRef
	total   TotalRef
	calls   *errgroup.Group
	ctx     context.Context // ends when a call fails
	words   atomic.Int64
}

func newJob(ctx context.Context, c granary.Caller) *job {
	j := &job{counter: GetCounter(c, "job"), total: GetTotal(c, "job")}
	j.calls, j.ctx = errgroup.WithContext(ctx)
	j.calls.SetLimit(callsAtOnce)
	return j
}

// readTree returns once the workers have counted every regular file under dir.
// It names in notes whatever it leaves out.
func (j *job) readTree(dir string, notes io.Writer) (unreadable int, _ error) {
	buffer := bufio.NewReaderSize(nil, chunkSize)
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // it returns no error of its own
		switch {
		case j.ctx.Err() != nil:
			return fs.SkipAll
		case err != nil || entry.IsDir():
		case entry.Type().IsRegular():
			err = j.readFile(path, buffer)
		default: // a link may lead in a circle, and a pipe or device may never end
			fmt.Fprintf(notes, "wordcount: skipped %q: not a regular file\n", path)
		}
		if err != nil {
			unreadable++
			fmt.Fprintf(notes, "wordcount: cannot read %q: %v\n", path, withoutPath(err))
		}
		return nil
	})
	return unreadable, j.calls.Wait()
}

func (j *job) readFile(path string, buffer *bufio.Reader) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer.Reset(file)
	return split(buffer, j)
}

func (j *job) chunk(text []byte) {
	text = bytes.Clone(text)
	j.calls.Go(func() error {
		words, err := j.counter.Count(j.ctx, text)
		j.words.Add(words)
		return err
	})
}

func (j *job) longWord(standIn string) {
	j.words.Add(1)
	j.calls.Go(func() error { return j.total.Add(j.ctx, map[string]int64{standIn: 1}) })
}

// top returns the n commonest words. The workers must have flushed by now.
func (j *job) top(ctx context.Context, n int) ([]Entry, error) {
	top, sum, err := j.total.Top(ctx, n)
	if err != nil {
		return nil, err
	}
	if read := j.words.Load(); sum != read {
		return nil, fmt.Errorf("counts were lost: %d words were read, but the total has %d", read, sum)
	}
	return top, nil
}

// withoutPath drops the file's name from an error, which does not quote it.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
