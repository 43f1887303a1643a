package requests

import (
	"cmp"
	"fmt"
	"slices"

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

// Generate returns the requests in order of arrival. Lengths and pauses are exponential.
func (c *Chat) Generate() *Log {
	log, draw := &Log{Format: "generated", HashBlockTokens: bailianIDTokens}, random.New(c.Seed, 0)
	length := func(mean, most int) int { return min(1+int(float64(mean-1)*draw.Exponential()), most) }
	var start units.Nanos
	for conversation := uint64(c.SystemPrompts); len(log.Requests) < c.Requests; conversation++ {
		// An id names whose text a block is; its place in the prompt tells it from that text's other blocks.
		ids := slices.Repeat([]uint64{uint64(draw.Between(0, c.SystemPrompts-1))}, c.SystemTokens/bailianIDTokens)
		for at, context := start, c.SystemTokens; context <= c.ContextTokens-2 && len(log.Requests) < c.Requests; {
			prompt := context + length(c.MessageTokens, c.ContextTokens-context-1)
			answer := length(c.AnswerTokens, c.ContextTokens-prompt)
			for len(ids) < prompt/bailianIDTokens {
				ids = append(ids, conversation)
			}
			log.Requests = append(log.Requests, Request{Arrival: at, PromptTokens: prompt, OutputTokens: answer, HashIDs: ids})
			if draw.Unit() <= 1/c.Turns {
				break
			}
			at, context = at+units.Nanos(float64(c.Pause)*draw.Exponential()), prompt+answer
		}
		start += units.Nanos(float64(units.Second) / c.Rate * draw.Exponential())
	}
	slices.SortStableFunc(log.Requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return log
}
