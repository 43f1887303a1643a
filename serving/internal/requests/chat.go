package requests

import (
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/units"
)

// ChatName is the name of the generator in a SPEC.
const ChatName = "chat"

// Chat generates conversations. Each begins with one of a few system prompts, and each turn's prompt
// is the whole conversation so far. Turns arrive whether or not the last was answered, as in a log.
type Chat struct {
	Seed          int64       `option:"seed" help:"seed of the random choices"`
	Requests      int         `option:"requests" help:"number of requests" min:"1" max:"1000000"`
	Rate          float64     `option:"rate" help:"mean number of conversations that begin in a second, at random" min:"0.001" max:"1000000"`
	Turns         float64     `option:"turns" help:"mean number of turns in a conversation" min:"1" max:"1000"`
	Pause         units.Nanos `option:"pause" help:"mean time from one turn to the next" max:"24h"`
	SystemPrompts int64       `option:"system_prompts" help:"number of different system prompts" min:"1" max:"1000000"`
	SystemTokens  int         `option:"system_tokens" help:"length of a system prompt" min:"0"`
	MessageTokens int         `option:"message_tokens" help:"mean length of a user's message" min:"1" max:"1000000"`
	AnswerTokens  int         `option:"answer_tokens" help:"mean length of an answer" min:"1" max:"1000000"`
	ContextTokens int         `option:"context_tokens" help:"length at which a conversation is cut off" min:"2" max:"1048576"`
}

// DefaultChat has about the mean lengths of ShareGPT's messages and answers.
var DefaultChat = Chat{
	Seed: 1, Requests: 2000, Rate: 2, Turns: 4, Pause: 30 * units.Second,
	SystemPrompts: 8, SystemTokens: 512, MessageTokens: 160, AnswerTokens: 340, ContextTokens: 8192,
}

// ParseChat reads a SPEC, and returns it without the options that have their defaults.
func ParseChat(spec string) (chat Chat, canonical string, err error) {
	name, settings, err := options.ParseSpec(spec)
	if err == nil && name != ChatName {
		err = fmt.Errorf("the generator of requests is %q", ChatName)
	}
	if chat = DefaultChat; err == nil {
		err = options.Apply(&chat, settings)
	}
	if err != nil {
		return chat, "", fmt.Errorf("generator %s: %w", name, err)
	}
	return chat, options.FormatSpec(name, options.Changed(options.Describe(&DefaultChat), options.Describe(&chat))), nil
}

// Validate leaves room for a message and an answer, and bounds the memory that the ids take.
func (c *Chat) Validate() error {
	const mostTokens = 4e9
	if c.SystemTokens > c.ContextTokens-2 {
		return options.Errorf("system_tokens", "system_tokens must be at least 2 below context_tokens, %d", c.ContextTokens)
	}
	prompt := min(float64(c.ContextTokens), float64(c.SystemTokens)+c.Turns*float64(c.MessageTokens+c.AnswerTokens))
	if total := prompt * float64(c.Requests); total > mostTokens {
		return options.Errorf("requests", "the prompts would have about %.2g tokens in all, and the most is %.2g: ask for fewer requests", total, mostTokens)
	}
	return nil
}

// conversation waits for its next turn.
type conversation struct {
	next units.Nanos
	// name is the id of its own blocks. Its place in the prompt tells one from another.
	name uint64
	// ids and context are of all that has been said.
	ids     []uint64
	context int
}

// Generate returns the first requests of an endless stream. Lengths and pauses are exponential.
func (c *Chat) Generate() *Log {
	log, draw := &Log{Format: "generated", HashBlockTokens: bailianIDTokens}, random.New(c.Seed, 0)
	length := func(mean, most int) int { return min(1+int(float64(mean-1)*draw.Exponential()), most) }
	due := btree.NewBTreeG(func(a, b conversation) bool { return a.next < b.next || a.next == b.next && a.name < b.name })
	// The names below SystemPrompts are those of the system prompts.
	for due.Set(conversation{name: uint64(c.SystemPrompts)}); len(log.Requests) < c.Requests; {
		talk, _ := due.PopMin()
		if talk.context == 0 {
			due.Set(conversation{next: talk.next + units.Nanos(float64(units.Second)/c.Rate*draw.Exponential()), name: talk.name + 1})
			talk.ids = slices.Repeat([]uint64{uint64(draw.Between(0, c.SystemPrompts-1))}, c.SystemTokens/bailianIDTokens)
			talk.context = c.SystemTokens
		}
		prompt := talk.context + length(c.MessageTokens, c.ContextTokens-talk.context-1)
		answer := length(c.AnswerTokens, c.ContextTokens-prompt)
		for len(talk.ids) < prompt/bailianIDTokens {
			talk.ids = append(talk.ids, talk.name)
		}
		log.Requests = append(log.Requests, Request{Arrival: talk.next, PromptTokens: prompt, OutputTokens: answer, HashIDs: talk.ids})
		if talk.context = prompt + answer; talk.context <= c.ContextTokens-2 && draw.Unit() > 1/c.Turns {
			talk.next += units.Nanos(float64(c.Pause) * draw.Exponential())
			due.Set(talk)
		}
	}
	return log
}
