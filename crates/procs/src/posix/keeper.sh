# Reads a command's process id, waits for the end of its input, and kills all that it can trace to that command.
trap '' HUP INT QUIT TERM
read -r command || exit 0
read -r _

# A stopped group cannot fork between the listing and the kill.
kill -s STOP -- "-$command"
ps -A -o pid= -o ppid= -o pgid= | awk -v command="$command" '
    { parent[$1] = $2; group[$1] = $3 }
    END {
        found[command]
        do {
            more = 0
            for (pid in parent)
                if (!(pid in found) && (parent[pid] in found || group[pid] in found)) {
                    found[pid]
                    more = 1
                }
        } while (more)
        for (pid in found) print pid
    }' | while read -r pid; do kill -s KILL -- "-$pid" "$pid"; done
kill -s KILL -- "-$command" "$command"
