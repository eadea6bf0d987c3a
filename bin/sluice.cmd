@echo off
rem Runs the sluice command on Windows, with the Java of JAVA_HOME or else of the PATH.
rem SLUICE_JAVA_OPTS adds JVM options. Unlike bin/sluice, it never builds.
setlocal DisableDelayedExpansion
for %%r in ("%~dp0..") do set "root=%%~fr"

if "%~1"=="agent" if "%~2"=="" (
  echo sluice: the agent needs Linux>&2
  exit /b 1
)

set "lib=%root%\lib"
if exist "%root%\pom.xml" set "lib=%root%\cli\target\lib"
if not exist "%lib%\*.jar" (
  echo sluice: no jars in "%lib%"; in a checkout, run: mvn -Plauncher -Dmaven.test.skip -pl cli -am package>&2
  exit /b 1
)

set "java="
for %%j in (java.exe) do set "java=%%~$PATH:j"
if defined JAVA_HOME if exist "%JAVA_HOME%\bin\java.exe" set "java=%JAVA_HOME%\bin\java.exe"
set "major=0"
rem A java.exe that only forwards has no release file, and is trusted.
if defined java set "major=22"
rem eol=M skips the list of modules, which is too long for Wine.
set "release=%java%\..\..\release"
if defined java if exist "%release%" for /f "usebackq eol=M tokens=1,2 delims==" %%a in ("%release%") do if "%%a"=="JAVA_VERSION" set "major=%%~b"
for /f "delims=.-" %%m in ("%major%") do set "major=%%m"
if %major% lss 22 (
  echo sluice: no Java 22 or later found; install one, or point JAVA_HOME at it>&2
  exit /b 1
)

rem LWJGL can do without sun.misc.Unsafe only from Java 25 on, and Java 24 warns of it.
set "unsafe="
if %major% equ 24 set "unsafe=--sun-misc-unsafe-memory-access=allow"
if %major% geq 25 set "unsafe=-Dorg.lwjgl.system.memoryBackend=ffm"

rem The JVM's own warnings would go to standard output, where the results are.
"%java%" --enable-native-access=ALL-UNNAMED %unsafe% -XX:+DisplayVMOutputToStderr -Xlog:disable -Xlog:all=warning:stderr %SLUICE_JAVA_OPTS% -cp "%lib%\*" dev.sluice.cli.Main %*
exit /b %ERRORLEVEL%
