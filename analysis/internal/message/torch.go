package message

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const requestWords = "Triedtoallocate"

// passageLength is more than PyTorch's message takes, with a sentence for each of dozens of processes.
const passageLength = 4 << 10

var (
	deviceIndex = regexp.MustCompile(`[GN]PU\d{1,3}`)

	requested = phrase(requestWords + ` SIZE`)
	allowed   = phrase(`SIZE allowed`)
	// PyTorch gives no figure for a request of 2^60 bytes or more.
	overAnExabyte = phrase(requestWords + ` more than 1EB`)
	// From PyTorch 2.1, which spelt "capacty".
	hasTotal    = phrase(`total capaci?ty of SIZE`)
	isFree      = phrase(`of which SIZE is free`)
	isAllocated = phrase(`SIZE is allocated by`)
	inPools     = phrase(`with SIZE allocated in private pools`)
	unallocated = phrase(`and SIZE is reserved by`)
	// Before 2.1, and torch_npu's. The oldest releases give the cached bytes in place of the reserved.
	total            = phrase(`SIZE total capacity;`)
	alreadyAllocated = phrase(`SIZE already allocated`)
	free             = phrase(`SIZE free;`)
	reserved         = phrase(`SIZE reserved in total`)
	cached           = phrase(`SIZE cached\)`)
)

// phrase matches words in squeezed text.
func phrase(words string) *regexp.Regexp {
	return regexp.MustCompile(strings.NewReplacer(" ", "", "SIZE", `(\d+(?:[.,]\d\d?)?)(bytes|[KMGT]iB)`).Replace(words))
}

// passage is the squeezed text from the start of one of PyTorch's messages.
type passage struct {
	*advice.Message
	text string
	// device is the first of the opening words, or "" if they were not copied.
	device string
	from   origin
}

func newPassage(line int, from origin, device, source string) *passage {
	m := &advice.Message{Line: line, Policy: torchconf.Policy, Source: source, FromTorch: true}
	m.Job.Vendor = map[string]model.Vendor{"HIP": model.AMD, "XPU": model.Intel, "NPU": model.Huawei}[device]
	return &passage{Message: m, device: device, from: from}
}

// extend reports whether the message is surely complete.
func (p *passage) extend(text string) bool {
	p.text += text[:min(len(text), passageLength)]
	return len(p.text) >= passageLength
}

// finish returns the message, which has no request if it is not PyTorch's after all, and who printed it.
func (p *passage) finish() (*advice.Message, origin) {
	// Other allocators say "Tried to allocate" too, so without the opening words it takes PyTorch's figures.
	if readTorch(p.Message, p.text); p.device == "" && p.DeviceBytes == 0 {
		p.Request = 0
	}
	return p.Message, origin{p.from.task, cmp.Or(p.from.rank, deviceIndex.FindString(p.text))}
}

// isLabel reports whether a phrase begins with a whole number that does not stand where the message has
// one. It is then the end of a label, on a line that was wrapped between the figure and its unit.
func isLabel(text string, found []string) bool {
	before, _, _ := strings.Cut(text, found[0])
	return isDigit(found[0][0]) && !strings.ContainsAny(found[1], ".,") &&
		!strings.HasSuffix(before, ";") && !strings.HasSuffix(before, ".") && !strings.HasSuffix(before, "memory")
}

func readTorch(m *advice.Message, text string) {
	figure := func(wordings ...*regexp.Regexp) (units.Bytes, bool) {
		for _, wording := range wordings {
			if found := wording.FindStringSubmatch(text); found != nil && !isLabel(text, found) {
				return size(m, found[1], found[2]), true
			}
		}
		return 0, false
	}
	m.DeviceBytes, _ = figure(hasTotal, total)
	m.Slack = 0 // the total enters no sum
	if m.Request, _ = figure(requested); overAnExabyte.MatchString(text) {
		m.Request = units.MaxBytes
	}
	m.Limit, _ = figure(allowed)
	if left, ok := figure(isFree, free); ok {
		m.DeviceFree = &left
	}
	switch {
	case m.Job.Vendor == model.Huawei: // torch_npu has the old wording in every release.
		m.Policy = "torch-npu"
	case hasTotal.MatchString(text):
		m.Job.AtLeast = model.Version{2, 1}
	case cached.MatchString(text):
		m.Job.OlderThan = model.Version{1, 10}
	case total.MatchString(text):
		m.Job.OlderThan = model.Version{2, 1}
	}
	allocated, hasAllocated := figure(isAllocated, alreadyAllocated)
	idle, hasIdle := figure(unallocated, cached)
	if all, ok := figure(reserved); ok {
		idle, hasIdle = max(all-allocated, 0), true
	}
	// What PyTorch calls allocated in private pools is their free memory, which it adds to the live bytes.
	pools, hasPools := figure(inPools)
	// The verdict turns on these too, so none is given if other text has broken one up.
	figures, _, _ := strings.Cut(text, "reserved")
	lost := m.Limit == 0 && strings.Contains(figures, "allowed") || !hasPools && strings.Contains(figures, "private") ||
		m.DeviceFree == nil && strings.Contains(figures, "free")
	if hasAllocated && hasIdle && !lost {
		m.Pool = &advice.Parts{Live: max(allocated-pools, 0), IdlePool: pools, Unseen: idle}
	}
}
