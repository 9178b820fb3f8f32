% Times Octave for `offramp bench`. Each line of input is: ROWS COLUMNS REPEATS CODE.
disp("ready");
shape = [0; 0];
while true
  fflush(stdout);
  line = "";
  do  % one character at a time, because fgetl waits for more than one line
    character = fread(stdin, 1, "char=>char");
    if isempty(character), exit; end
    line(end + 1) = character;
  until character == "\n"
  [parameters, ~, ~, rest] = sscanf(line, "%d", 3);
  code = strtrim(line(rest:end));
  if any(shape != parameters(1:2))
    rand("state", 0);
    shape = parameters(1:2);
    a = 2 * rand(shape') - 1;
    noise = 2 * rand(shape(2)) - 1;
    s = (noise + noise') / sqrt(8 * shape(2)) + eye(shape(2));
    b = 2 * rand(shape(1), min(shape(2), 200)) - 1;
  end
  start = tic;
  eval(sprintf("for i = 1:%d, %s; end", parameters(3), code));
  printf("%g\n", toc(start) / parameters(3));
end
