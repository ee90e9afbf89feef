package output

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"
)

// Style is the parameter of an SGR sequence.
type Style string

// A style only repeats what the text says, because a terminal may have no colour.
const (
	Plain   Style = ""
	Heading Style = "1"
	Bad     Style = "31"
	Warning Style = "33"
)

// StyledLine is one line of a screen.
type StyledLine struct {
	Text  string
	Style Style
}

const (
	// enterScreen takes the alternate screen, hides the cursor and stops lines wrapping. leaveScreen undoes that.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

// Screen is a terminal that is drawn over and over.
type Screen struct {
	file    *os.File
	entered bool
}

// ScreenOf returns nil unless w is a terminal that knows escape sequences.
func ScreenOf(w io.Writer) *Screen {
	file, isFile := w.(*os.File)
	// As in kubectl, Windows Terminal is the only Windows console that is trusted with escape sequences.
	legacyConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == ""
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" || legacyConsole {
		return nil
	}
	return &Screen{file: file}
}

// Draw replaces what is shown. Lines are made Safe, and cut to the terminal's present size.
func (s *Screen) Draw(lines []StyledLine) error {
	width, height, err := term.GetSize(int(s.file.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	if len(lines) > height {
		lines = append(lines[:height-1:height-1], StyledLine{Text: fmt.Sprintf("and %d more", len(lines)-height+1)})
	}
	rows := make([]string, len(lines))
	for i, line := range lines {
		text := []rune(Safe(line.Text))
		if len(text) > width {
			text = append(text[:width-1], '…')
		}
		if rows[i] = string(text); line.Style != Plain && os.Getenv("NO_COLOR") == "" {
			rows[i] = "\x1b[" + string(line.Style) + "m" + rows[i] + "\x1b[0m"
		}
		if len(text) < width { // After a full line the cursor is still on its last character.
			rows[i] += clearLine
		}
	}
	frame := home + strings.Join(rows, "\r\n")
	if len(rows) < height {
		frame += "\r\n" + clearBelow
	}
	if !s.entered {
		s.entered, frame = true, enterScreen+frame
	}
	_, err = s.file.WriteString(frame)
	return err
}

// Leave gives the terminal back as it was.
func (s *Screen) Leave() { _, _ = s.file.WriteString(leaveScreen) }
