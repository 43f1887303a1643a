package screen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/units"
)

// screen prints an answer, less what a brevity leaves out.
type screen struct {
	*console.Console
	*advice.Advice
	brevity brevity
}

// show prints the answer, the cause first.
func (a screen) show() {
	a.showRanks()
	a.showCauses()
	a.showVerdict()
	a.showAccounting()
	if a.NoHistory || slices.ContainsFunc(a.Causes, func(cause advice.Cause) bool { return cause.Kind == advice.KindFull }) {
		a.showHolders()
	}
	if a.Verdict == advice.Fits && len(a.Causes) == 0 && !a.Unproven && !a.NoHistory {
		a.skipLine()
		a.Printf("Nothing needs to be set.")
	}
	a.showSettings("What to set", a.Recommendations)
	a.showSettings("It would need less with", a.Savings)
	a.skipLine()
	for _, remedy := range a.Remedies {
		a.Paragraph("", remedy)
	}
	a.showTrust()
}

func (a screen) say(format string, args ...any) { a.Paragraph("", fmt.Sprintf(format, args...)) }

func (a screen) skipLine() {
	if a.brevity < noBlankLines {
		a.Printf("")
	}
}

// fewer returns a list, or from some brevity on its first items.
func fewer[T any](list []T, at, from brevity, first int) []T {
	if at >= from {
		return list[:min(first, len(list))]
	}
	return list
}

func (a screen) showRanks() {
	if len(a.Ranks) == 0 {
		return
	}
	rows := [][]string{{"rank", "verdict", "live", "reserved", "needs", "cause"}}
	for _, rank := range a.Ranks {
		verdict, needs, cause := string(rank.Verdict), "", ""
		if rank.Undecided {
			verdict = "none"
		}
		if rank.Needs > 0 {
			needs = rank.Needs.String()
		}
		if len(rank.Causes) > 0 {
			cause = fmt.Sprintf("%s, %v", rank.Causes[0].Kind, rank.Causes[0].Bytes)
			if rank.Causes[0].Refused {
				cause = "refused, though the device had room"
			}
		}
		rows = append(rows, []string{rank.Trace, verdict, rank.Live.String(), rank.Reserved.String(), needs, cause})
	}
	a.Columns(rows)
	a.skipLine()
	a.say("The worst is %s.", a.Trace)
}

func (a screen) showCauses() {
	for i, cause := range a.Causes {
		if i > 0 {
			a.Paragraph("Also:  ", cause.Summary)
		} else {
			a.Paragraph("Cause: ", cause.Summary)
		}
		if i >= 2 && a.brevity >= fewerSites || i >= 1 && a.brevity >= barest {
			continue
		}
		a.showSources(&cause)
		if i > 0 && cause.Cure == a.Causes[i-1].Cure {
			a.Printf("Cure:  The same.")
			continue
		}
		a.Paragraph("Cure:  ", cause.Cure)
		switch p := cause.Proof; {
		case p == nil:
			if cause.Kind != advice.KindFull {
				a.Printf("       No replay proves this cure.")
			}
		case !a.Run.OOM && a.Verdict == advice.Fits:
			a.Printf("       Replayed with it, the job reserves %v, which saves %v.", p.Needs, p.Saves)
		case p.Completes:
			a.Printf("       Replayed with it, the job completes and needs %v, which saves %v.", p.Needs, p.Saves)
		case a.MemoryBelow != nil && p.Needs < *a.MemoryBelow:
			a.Printf("       Replayed with it, the job saves %v, and completes if its limit is at least %v.", p.Saves, p.Needs)
		default:
			a.Printf("       Replayed with it, the job saves %v, but still needs %v.", p.Saves, p.Needs)
		}
	}
	if len(a.Causes) > 0 {
		a.skipLine()
	}
}

func (a screen) showSources(cause *advice.Cause) {
	name := func(source string) string {
		if source == cause.Source && cause.CalledFrom != "" {
			return source + ", called from " + cause.CalledFrom
		}
		return source
	}
	if cause.Source == "" || cause.Kind == advice.KindFull { // a full job has its table of holders
		return
	}
	if len(cause.Sites) == 0 {
		a.Paragraph("From:  ", name(cause.Source))
	}
	lead := "From:  "
	for i, site := range cause.Sites {
		source := "no stack"
		if site.Source != nil {
			source = name(*site.Source)
		}
		large := site.Bytes >= cause.Sites[0].Bytes/20 && (i == 0 || a.brevity < fewerSites)
		if large || site.Source != nil && *site.Source == cause.Source {
			a.Paragraph(lead, fmt.Sprintf("%s (%s, %v)", source, study.Count(site.Blocks, "block"), site.Bytes))
			lead = "       "
		}
	}
}

func (a screen) showVerdict() {
	memory := "capacity of " + a.Memory.String()
	if a.Limited {
		memory = "limit of " + a.Memory.String()
	}
	switch leaks := len(a.Causes) > 0 && a.Causes[0].Kind == advice.KindLeak; {
	case a.Undecided && a.Message != nil:
		a.say("No verdict: the text gives the request, but not what the allocator held.")
	case a.Undecided:
		a.say("No verdict: the snapshot has no history. Give the size from the error message with --request.")
	case a.Memory == 0:
		a.say("Verdict: %s.", a.Verdict)
	case a.Verdict == advice.Full && slices.ContainsFunc(a.Causes, func(c advice.Cause) bool { return c.Refused }):
		a.say("Verdict: full, but only within the %v that the job was granted: the device had room.", a.Memory)
	case a.NoHistory && a.Verdict == advice.Fits:
		a.say("Verdict: fits. The request finds a place within the %s.", memory)
	case leaks && a.Verdict == advice.Fits:
		a.say("Verdict: fits for now. These steps complete within the %s, with %v to spare.", memory, *a.Headroom)
	case leaks && a.Verdict == advice.Fragmented:
		a.say("Verdict: fragmented, but only because the leak has taken the room.")
	case a.MemoryBelow != nil:
		a.say("Verdict: fragmented, as far as the trace tells: its limit lay %s. Give the real one with --limit.", a.LimitRange)
	case a.RequestGuessed && a.Verdict == advice.Fragmented:
		a.say("Verdict: fragmented, as far as the trace tells: it lacks the size of the failed request.")
	case a.Verdict == advice.Full:
		a.say("Verdict: full. The job exceeds the %s by %v, so no setting helps.", memory, *a.Shortfall)
	case a.Verdict == advice.Fragmented:
		a.say("Verdict: fragmented. The job would fit the %s, but a request finds no place.", memory)
	case a.Unproven:
		a.say("Verdict: fits, in this replay alone: the real run failed, under other settings.")
	default:
		a.say("Verdict: fits. The job completes within the %s, with %v of headroom.", memory, *a.Headroom)
	}
}

// showFailure words the moment of a message, which may lack any figure but the request.
func (a screen) showFailure() {
	m, text := a.Message, "A request for "+a.Message.Request.String()+" failed"
	if m.Request == units.MaxBytes {
		text = "A request for more than 1 EiB failed"
	}
	if *a.FailedRequest != m.Request {
		text = fmt.Sprintf("The verdict is for %v, in place of the %v that failed", *a.FailedRequest, m.Request)
	}
	if m.Source != "" {
		text += " in " + m.Source
	}
	if m.Pool != nil {
		text += fmt.Sprintf(": %v live, %v reserved", a.Live, a.Reserved)
	}
	if m.LargestHole != nil {
		text += fmt.Sprintf(", %v free, largest hole %v", a.Reserved-a.Live, a.LargestHole)
	}
	if m.DeviceFree != nil {
		text += fmt.Sprintf(", %v left on the device", *m.DeviceFree)
	}
	a.Paragraph("", text+".")
	a.showParts()
}

// showParts says what the reserved bytes are besides live, in a table if several streams or pools have them.
func (a screen) showParts() {
	if len(a.Accounting.Shares) > 1 && a.brevity < noShares {
		rows := accountingRows(&a.Accounting, a.Reserved, fewer(a.Accounting.Shares, a.brevity, noRoutine, 4))
		if a.brevity == everything || widthOf(rows) <= console.Width {
			a.Columns(rows)
			return
		}
	}
	var rest []string
	for i, bytes := range partsOf(&a.Accounting.Parts) {
		if i > 0 && bytes > 0 {
			rest = append(rest, fmt.Sprintf("%v %s", bytes, partNames[i]))
		}
	}
	if len(rest) > 0 {
		a.Paragraph("", "Reserved and not live: "+strings.Join(rest, ", ")+".")
	}
}

var partNames = []string{"live", "rounding", "waiting for a stream", "free but pinned", "idle", "free, layout unknown"}

func partsOf(p *advice.Parts) []units.Bytes {
	return []units.Bytes{p.Live, p.Rounding, p.Pending, p.Pinned, p.IdleCache + p.IdleStream + p.IdlePool, p.Unseen}
}

func (a screen) showAccounting() {
	if a.Message != nil {
		a.showFailure()
		return
	}
	moment, hole := "At its peak", a.LargestHole.String()
	if request := a.FailedRequest; request != nil {
		size := request.String()
		if a.RequestGuessed {
			size = "at least " + size
		}
		// A near miss must not look like a fit.
		if a.LargestHole < *request && a.LargestHole > *request-*request/20 {
			size, hole = strings.Replace(size, request.String(), console.Exactly(*request), 1), console.Exactly(a.LargestHole)
		}
		moment = "A request for " + size + " failed"
	} else if a.NoHistory {
		moment = "In the snapshot"
	}
	a.say("%s: %v live, %v reserved, largest hole %s.", moment, a.Live, a.Reserved, hole)
	a.showParts()
	switch parts := a.Accounting; {
	case a.Verdict != advice.Fragmented || a.FailedRequest == nil || a.Run.NeedsFuture:
	case a.LargestHole >= *a.FailedRequest && max(parts.Pending, parts.IdleStream, parts.IdlePool) < a.LargestHole:
		a.say("That hole would do, but lies in another pool, may not be split, or is too small after rounding.")
	case a.Reserved+*a.FailedRequest <= a.Memory:
		a.say("There is room for the request itself, but the allocator grows in larger steps.")
	}
	if a.Retries > 0 && (a.brevity < barest || a.Verdict == advice.Fits) {
		a.say("Retries: %d, in which the allocator gave its cache back to make room. They cost %.1f ms.", a.Retries, 1000*a.RetryTime.Seconds())
	}
}

// accountingRows has a column for each part that is not empty, and a row for each share and for all.
func accountingRows(all *advice.Accounting, reserved units.Bytes, shares []advice.Share) [][]string {
	rows, totals := [][]string{{"", "reserved"}}, partsOf(&all.Parts)
	for i, name := range partNames {
		if totals[i] > 0 {
			rows[0] = append(rows[0], name)
		}
	}
	add := func(label string, reserved units.Bytes, parts *advice.Parts) {
		row := []string{"  " + label, reserved.String()}
		for i, bytes := range partsOf(parts) {
			if totals[i] > 0 {
				row = append(row, bytes.String())
			}
		}
		rows = append(rows, row)
	}
	for _, share := range shares {
		label := fmt.Sprintf("stream %#x", uint64(share.Stream))
		if share.Pool != 0 {
			label = fmt.Sprintf("pool %d, %s", share.Pool, label)
		}
		add(label, share.Reserved, &share.Parts)
	}
	if more := len(all.Shares) - len(shares); more > 0 {
		add(fmt.Sprintf("all, with %d more", more), reserved, &all.Parts)
	} else {
		add("all", reserved, &all.Parts)
	}
	return rows
}

func (a screen) showHolders() {
	rows := [][]string{{"Largest holders", "blocks", "made by"}}
	for _, holder := range fewer(a.LargestHolders, a.brevity, fewerRows, 3) {
		madeBy := holder.Source
		if madeBy == nil {
			madeBy = new("request " + *holder.ID + " (no stack)")
		}
		if a.brevity > everything {
			madeBy = new(shortPath(*madeBy, console.Width-len("Largest holders  999,999  ")))
		}
		rows = append(rows, []string{"  " + holder.Bytes.String(), console.Grouped(holder.Blocks), *madeBy})
	}
	if len(rows) > 1 {
		a.skipLine()
		a.Columns(rows)
	}
	if a.Unattributed > 0 {
		a.say("%v is older than the profile, or missing from it, so its holders are unknown.", a.Unattributed)
	}
}

func (a screen) showSettings(title string, settings []advice.Setting) {
	if settings = fewer(fewer(settings, a.brevity, fewerRows, 2), a.brevity, barest, 1); len(settings) == 0 {
		return
	}
	if a.Unproven {
		title += " (unproven)"
	}
	rows := [][]string{{title, "needs", "modelled time"}}
	for i, s := range settings {
		need := needOf(&s)
		if s.Estimate {
			need += " (estimate)"
		}
		rows = append(rows, []string{"  " + strconv.Itoa(i+1) + ". " + s.Env, need, extraTimeOf(&s)})
	}
	// If the present settings pass from repacked blocks, what they need there is the figure to beat.
	present := slices.Compact([]*advice.Setting{a.Current, a.Control})
	if !a.Unproven {
		present = fewer(present, a.brevity, noRoutine, 1)
	}
	for _, s := range present {
		label := "     the present settings"
		if s.Repacked {
			label += ", packed afresh"
		}
		if s.Safe > 0 {
			rows = append(rows, []string{label, needOf(s)})
		}
	}
	a.skipLine()
	a.showWithLinesWhole(rows)
	for i, s := range settings {
		if s.Note != "" && (len(a.Causes) == 0 || !strings.Contains(a.Causes[0].Cure, s.Env+" ") || !strings.Contains(a.Causes[0].Cure, s.Note)) {
			a.Paragraph(fmt.Sprintf("  On %d: ", i+1), s.Note)
		}
	}
	for _, caution := range a.Cautions {
		a.Paragraph("  Beware: ", caution)
	}
}

// showWithLinesWhole prints the table of settings. A line to paste is never broken, so where the
// table is too wide, each row's figures follow its line as a sentence.
func (a screen) showWithLinesWhole(rows [][]string) {
	if widthOf(rows) <= console.Width {
		a.Columns(rows)
		return
	}
	a.Printf("%s", rows[0][0])
	for _, row := range rows[1:] {
		figures := "needs " + strings.Join(row[1:], ", modelled time ")
		if len(row) == 2 {
			a.Printf("%s: %s", row[0], figures)
		} else {
			a.Printf("%s\n       %s", row[0], figures)
		}
	}
}

// needOf is a range where sizes above the smallest that passed failed too.
func needOf(s *advice.Setting) string {
	if smallest, safe := s.Smallest.String(), s.Safe.String(); smallest != safe {
		return smallest + " to " + safe
	}
	return s.Safe.String()
}

func extraTimeOf(s *advice.Setting) string {
	text := console.Signed(1000*s.ExtraTime.Seconds()) + " ms"
	if s.ExtraShare != nil {
		text += " (" + console.Signed(100**s.ExtraShare) + "%)"
	}
	return text
}

func (a screen) showTrust() {
	notes := a.Assumptions
	if a.brevity >= noRoutine {
		notes = notes[:len(notes)-a.Routine]
	}
	verified := "The model cannot be tested on this trace: " + strings.TrimSuffix(a.Untested, ".") + "."
	if v := a.Verify; v != nil {
		verified = fmt.Sprintf("On this trace the model gives %s of the %s recorded addresses.", console.Grouped(v.MatchingAddresses), console.Grouped(v.Allocations))
		if v.Diverges {
			verified += " It diverges, so take the figures as rough; \"simulate verify\" shows where."
		}
	}
	if !a.NoHistory {
		notes = append([]string{verified}, notes...)
	}
	lead := "Trust: "
	for _, note := range notes {
		a.Paragraph(lead, note)
		lead = "       "
	}
}
