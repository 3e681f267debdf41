# GitHub's runner runs this before a job's first step. It hands its variables to bringup, and prints bringup's answers.
folder=${0%/*}
cat "/proc/$$/environ" > "$folder/request.new"
mv "$folder/request.new" "$folder/request"
while IFS= read -r line; do
  case $line in
    "exit "*) exit "${line#exit }" ;;
    *) printf '%s\n' "$line" ;;
  esac
done < "$folder/answers"
exit 1
