package serving

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/serving/internal/requests"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Request is one request to a server.
type Request struct {
	Arrival                    units.Nanos
	PromptTokens, OutputTokens int
	// HashIDs name the prompt's text, a fixed number of tokens each. Two prompts share the tokens of
	// their common first ids. Tokens beyond the list, and all output, are the request's own.
	HashIDs []uint64
	// Model is the model that was asked, if the log says.
	Model string
}

// Traffic is a log of requests, which are numbered from 0 in the log's order. Runs only read it.
type Traffic struct {
	Name string
	// Format is "mooncake", "qwen-bailian", "azure", "burstgpt", "generated" or, from NewTraffic, empty.
	Format string
	// Warnings are what the reader assumed or left out.
	Warnings []string

	hash     string
	idTokens int
	entries  []entry
	// byArrival lists the entries in order of time, and those of one time in the log's order.
	byArrival []int32
	// prefixes counts the distinct prefixes.
	prefixes int
	models   []string
}

// prefix numbers a hash id together with all the ids before it, from 0.
type prefix int32

// entry is a request whose ids are chained.
type entry struct {
	arrival        units.Nanos
	prompt, output int
	chain          []prefix
	model          string
	// line is 0 without a file.
	line int64
}

// Len returns the number of requests.
func (t *Traffic) Len() int { return len(t.entries) }

// Open reads Mooncake's or Qwen-Bailian's JSON lines, or Azure's or BurstGPT's CSV. It tells the
// format, and gzip or zstd compression, from the content. Of limits, only Decompressed applies.
func Open(path string, limits trace.Limits) (_ *Traffic, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	in, err := infile.New(path, infile.Limits{Decompressed: limits.Decompressed}, requests.CheckFormat)
	if err != nil {
		return nil, err
	}
	hash, err := in.Measure()
	if err != nil {
		return nil, err
	}
	log, err := requests.Read(in)
	if err != nil {
		return nil, err
	}
	return newTraffic(tracename.Of(path), hash, log), nil
}

// Generate makes chat traffic from a SPEC, "chat" or "chat:key=value,key=value". A SPEC gives the
// same requests on every platform.
func Generate(spec string) (*Traffic, error) {
	chat, name, err := requests.ParseChat(spec)
	if err != nil {
		return nil, err
	}
	return newTraffic(name, digest(fmt.Appendf(nil, "%+v", chat)), chat.Generate()), nil
}

// GeneratedName checks a SPEC for Generate, and returns the Name that its traffic has: the SPEC
// without the options that have their defaults.
func GeneratedName(spec string) (string, error) {
	_, name, err := requests.ParseChat(spec)
	return name, err
}

// NewTraffic makes traffic of a program's own requests, whose ids each cover hashBlockTokens tokens.
func NewTraffic(name string, hashBlockTokens int, list []Request) (*Traffic, error) {
	if hashBlockTokens < 1 || hashBlockTokens > longestContext {
		return nil, fmt.Errorf("an id cannot cover %d tokens", hashBlockTokens)
	}
	log, hash := &requests.Log{HashBlockTokens: hashBlockTokens}, sha256.New()
	for i, r := range list {
		if r.Arrival < 0 || r.Arrival > requests.Latest || min(r.PromptTokens, r.OutputTokens) < 0 || max(r.PromptTokens, r.OutputTokens) > requests.MaxTokens {
			return nil, fmt.Errorf("request %d has a time or a length that is negative or too large", i)
		}
		log.Requests = append(log.Requests, requests.Request(r))
		fmt.Fprintln(hash, r)
	}
	return newTraffic(name, hex.EncodeToString(hash.Sum(nil)), log), nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// newTraffic chains the ids, since some logs hash each block alone.
func newTraffic(name, hash string, log *requests.Log) *Traffic {
	t := &Traffic{
		Name: name, Format: log.Format, Warnings: log.Warnings, hash: hash, idTokens: log.HashBlockTokens,
		entries: make([]entry, len(log.Requests)), byArrival: make([]int32, len(log.Requests)),
	}
	type link struct {
		id     uint64
		before int64
	}
	known, models := map[link]prefix{}, map[string]bool{"": true}
	for i, r := range log.Requests {
		e := entry{arrival: r.Arrival, prompt: r.PromptTokens, output: r.OutputTokens, chain: make([]prefix, len(r.HashIDs)), model: r.Model}
		before := int64(-1)
		for depth, id := range r.HashIDs {
			p, seen := known[link{id, before}]
			if !seen {
				p = prefix(len(known))
				known[link{id, before}] = p
			}
			e.chain[depth], before = p, int64(p)
		}
		if log.Lines != nil {
			e.line = log.Lines[i]
		}
		if !models[r.Model] {
			models[r.Model], t.models = true, append(t.models, r.Model)
		}
		t.entries[i], t.byArrival[i] = e, int32(i)
	}
	t.prefixes = len(known)
	earlier := func(a, b int32) int { return cmp.Compare(t.entries[a].arrival, t.entries[b].arrival) }
	if !slices.IsSortedFunc(t.byArrival, earlier) {
		slices.SortStableFunc(t.byArrival, earlier)
		t.Warnings = append(t.Warnings, "The requests are not in order of time; each arrives at its own timestamp.")
	}
	return t
}

// idFit counts the requests that have more ids than their prompts need at this many tokens an id,
// and those that have some, but too few for their whole blocks.
func (t *Traffic) idFit(idTokens int) (tooMany, tooFew int) {
	for i := range t.entries {
		switch e := &t.entries[i]; {
		case e.prompt == 0 || len(e.chain) == 0:
		case len(e.chain) > ceilDiv(e.prompt, idTokens):
			tooMany++
		case len(e.chain) < e.prompt/idTokens:
			tooFew++
		}
	}
	return tooMany, tooFew
}

// fittingIDTokens returns the power of two at which every request has the ids that it needs, or 0.
func (t *Traffic) fittingIDTokens() int {
	for idTokens := 1 << 16; idTokens > 0; idTokens /= 2 {
		if tooMany, tooFew := t.idFit(idTokens); tooMany+tooFew == 0 {
			return idTokens
		}
	}
	return 0
}

func ceilDiv[N ~int | ~int64](a, b N) N { return (a + b - 1) / b }
